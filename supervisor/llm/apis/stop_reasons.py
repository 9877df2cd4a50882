"""What a server's reason for ending a reply means. Servers borrow each other's words, so one table serves all."""

from supervisor.llm.messages import Failure, ModelFailed

_MEANINGS = {
    Failure.TRUNCATION: "length max_tokens max_output_tokens model_length model_context_window_exceeded pause_turn "
    "repetition incomplete",
    Failure.REFUSAL: "refusal content_filter content_filtered guardrail_intervened safety sensitive recitation "
    "blocklist prohibited_content spii",
    Failure.MALFORMED: "schema_enforcement_failed malformed_function_call malformed_tool_use unexpected_tool_call",
    Failure.OUTAGE: "abort aborted cancelled error failed insufficient_system_resource network_error timeout",
}
_FAILURES = {word: failure for failure, words in _MEANINGS.items() for word in words.split()}


def failure_of(reason: str | None) -> Failure | None:
    """None for a reply that is whole, whether or not the reason says that it holds calls: many servers' do not.

    Raises `ModelFailed` if the server gave up, as the same request may then be tried again.
    """
    words = (reason or "").lower().replace(":", " ").split()
    failure = next((_FAILURES[word] for word in words if word in _FAILURES), None)
    if failure == Failure.OUTAGE:
        raise ModelFailed(failure, f"the server broke off its reply ({' '.join(words)[:60]})", retry_after_s=0.0)
    return failure
