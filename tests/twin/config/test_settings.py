from pathlib import Path

import pytest

from twin.config.settings import bundled_plant, load_settings
from twin.errors import UserError
from twin.tags.declarations import SupervisorMode


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(text):
    (path := Path("mine.yaml")).write_text(text, encoding="utf-8")
    return path


def test_flags_beat_variables_beat_dotenv_beats_the_file_beats_the_defaults(monkeypatch):
    file = config("port: 1\nhttp_port: 1\nseed: 1\nspeed: 1.5\nplant:\n  valves: {lag_s: 2}")
    Path(".env").write_text("EXOTHERM_PORT=2\nEXOTHERM_HTTP_PORT=2\nEXOTHERM_SEED=2\nUNRELATED=x")
    monkeypatch.setenv("EXOTHERM_PORT", "3")
    monkeypatch.setenv("EXOTHERM_HTTP_PORT", "3")
    monkeypatch.setenv("EXOTHERM_PLANT__TRIP__RATE_K_MIN", "25")
    settings = load_settings(file, port="4", seed=None)
    assert (settings.port, settings.http_port, settings.seed, settings.speed) == (4, 3, 2, 1.5)
    assert settings.plant == bundled_plant(valves={"lag_s": 2}, trip={"rate_k_min": 25})


def test_a_variable_can_name_the_file(monkeypatch):
    monkeypatch.setenv("EXOTHERM_CONFIG", str(config("mode: Auto")))
    assert load_settings().mode == SupervisorMode.AUTO


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("password", ["123", "null", "[1]", "pa$${word}é"])
def test_a_password_in_dotenv_is_taken_as_written(encoding, password):
    Path(".env").write_bytes(
        f"EXOTHERM_PASSWORDS__OPERATOR={password}\r\nexport exotherm_port = 5\r\n".encode(encoding)
    )
    settings = load_settings()
    assert (settings.passwords.operator.get_secret_value(), settings.port) == (password, 5)


def test_text_in_a_settings_file_is_taken_as_written():
    settings = load_settings(config("state_dir: Anlage – Süd №2\npasswords: {operator: 'a–1²'}"))
    assert settings.state_dir.name == "Anlage – Süd №2"
    assert settings.passwords.operator.get_secret_value() == "a–1²"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("plant:\n  reactor:\n    volume: 5", ["line 3: plant.reactor.volume", "Did you mean 'volume_l'?"]),
        ("plant:\n  reactor:\n    volume_l: -5", ["line 3: plant.reactor.volume_l", "above 0"]),
        ("plant:\n  reactor:\n    volume_l: 0.1", ["line 3", "cannot be held", "285 to 330 K"]),
        (
            "plant:\n  design_point:\n    temperature_k: 77",
            ["line 3: plant.design_point.temperature_k", "300 to 358 K"],
        ),
        (
            "plant:\n  trip: {temperature_k: 340}",
            ["line 2: plant.trip.temperature_k", "would trip at its design point"],
        ),
        ("plant:\n  control: {scan_s: 0.3}", ["plant.control.scan_s", "0.1, 0.2"]),
        ("plant:\n  control: {tic101: {op_high: 200}}", ["tic101.op_high", "must not exceed the high one, 200 K"]),
        ('state_dir: "C:\\Users\\me"', ["line 1", "single quotes"]),
        ("plant: 5", ["no plant file or bundled plant", "reactor", "train"]),
        ("plant: [5]", ["line 1: plant", "a plant file"]),
        ("mode: automatic", ["mode", "advisory, supervised, auto"]),
        ("mode: 7", ["mode", "advisory, supervised, auto"]),
        ("state_dir: ~no-such-user/x", ["state_dir"]),
    ],
)
def test_a_wrong_file_names_itself_the_key_and_what_is_allowed(text, parts):
    with pytest.raises(UserError) as error:
        load_settings(config(text))
    for part in ("mine.yaml", *parts):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("EXOTHERM_PROT=1", "EXOTHERM_PROT: unknown setting. Did you mean 'EXOTHERM_PORT'?"),
        ("EXOTHERM_PORT=http", "EXOTHERM_PORT: should be a valid integer, not 'http'"),
        ("EXOTHERM_PORT__TWIN=1", "EXOTHERM_PORT__TWIN: unknown setting"),
        ("EXOTHERM_PASSWORDS__OPERATER=secret", "Did you mean 'operator'?"),
        ("EXOTHERM_PASSWORDS=secret", "Set one key at a time"),
        ('EXOTHERM_PASSWORDS="\\"secret\\""', "EXOTHERM_PASSWORDS"),
        ("EXOTHERM_PORT", "has no value"),
        ("A=1\nEXOTHERM_PORT: 5", "line 2"),
        ("EXOTHERM_PASSWORDS__OPERATOR='secret", "line 1"),
    ],
)
def test_a_wrong_variable_is_named_and_no_password_is_shown(line, message):
    Path(".env").write_text(line)
    with pytest.raises(UserError, match=r"^\.env") as error:
        load_settings()
    assert message in str(error.value)
    assert "secret" not in str(error.value)


def test_a_wrong_flag_is_named():
    with pytest.raises(UserError, match=r"--http-port: .* at most 65535"):
        load_settings(http_port="70000")


def test_a_design_point_that_the_coolant_cannot_hold_says_so():
    with pytest.raises(UserError, match="needs coolant_valve at 299 %"):
        bundled_plant(valves={"coolant_max_l_min": 20})
