from twin.errors import UserError, sole


def test_a_task_groups_expected_error_comes_out_alone_and_hides_no_other():
    refused = UserError("refused")
    assert sole(ExceptionGroup("", [ExceptionGroup("", [refused]), UserError("later")]), UserError) is refused
    assert sole(mixed := ExceptionGroup("", [refused, KeyError()]), UserError) is mixed
