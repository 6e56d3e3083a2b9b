import json

import pytest

from otel_timers.cli import main
from support.programs import Result


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """The command, in this process and at 80 columns. A dictionary is passed as a file."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments):
        words = []
        for number, argument in enumerate(arguments):
            if isinstance(argument, dict | bytes):
                content = argument if isinstance(argument, bytes) else json.dumps(argument).encode()
                (argument := tmp_path / f"{number}.json").write_bytes(content)
            words.append(str(argument))
        return Result(main(words), *capsys.readouterr())

    return run
