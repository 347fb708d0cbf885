"""The command line, with one module for each command.

A command is a thin call of the Python API. It imports that only when it runs, so that `--help` is quick.
"""

import io
import os
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError

from seqlens.cli.align import align
from seqlens.cli.audit import audit
from seqlens.cli.clean import clean
from seqlens.cli.compare import compare
from seqlens.cli.data import data
from seqlens.cli.demo import demo
from seqlens.cli.diff import diff
from seqlens.cli.embed import embed
from seqlens.cli.evaluate import evaluate
from seqlens.cli.explain import explain
from seqlens.cli.export import export
from seqlens.cli.flags import UnknownFlag
from seqlens.cli.generate import generate
from seqlens.cli.inspect import inspect
from seqlens.cli.predict import predict
from seqlens.cli.presets import presets
from seqlens.cli.reproduce import reproduce
from seqlens.cli.score import score
from seqlens.cli.serve import serve
from seqlens.cli.train import train
from seqlens.cli.why import why
from seqlens.core.errors import Interrupted, SeqlensError, suggest
from seqlens.core.log import log
from seqlens.core.option_names import command_line
from seqlens.core.runtime import tune_process

app = App(
    name="seqlens",
    help="Train encoder-decoder models and see how they attend.",
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: list[Callable[..., None]] = [
    demo,
    train,
    predict,
    evaluate,
    audit,
    clean,
    why,
    score,
    generate,
    embed,
    explain,
    diff,
    compare,
    align,
    reproduce,
    inspect,
    data,
    presets,
    export,
    serve,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        with command_line():
            app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except UnknownOptionError as error:
        return _refuse_flag(error.token.keyword or error.token.value, arguments[0])
    except UnknownFlag as error:
        return _refuse_flag(str(error), arguments[0])
    except CycloptsError as error:
        error.verbose = False
        return _fail(f"{error} --help lists the choices.", 2)
    except SeqlensError as error:
        return _fail(str(error), 1)
    except Interrupted as stop:
        log.warning("%s", stop)
        return 128 + stop.signal
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 141  # as if by SIGPIPE
    except OSError as error:
        _discard_output()
        return _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror or error}.", 1)
    return 0


def main() -> None:
    """Run the command line as the whole process, which may therefore be tuned for it."""
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # whatever the locale
    sys.exit(run(sys.argv[1:]))


def _refuse_flag(flag: str, command: str) -> int:
    """Say that a flag is unknown, and offer the nearest that the command has."""
    arguments = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    flags = [name for argument in arguments for name in argument.names if name.startswith("--")]
    advice = suggest(flag, flags) if flags else "It has none."
    return _fail(f"{flag} is not an option of seqlens {command}. {advice}", 2)


def _fail(message: str, status: int) -> int:
    log.error("%s", message)
    return status


def _discard_output() -> None:
    """Python flushes standard output once more when it exits, and would report the same failure again."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())
