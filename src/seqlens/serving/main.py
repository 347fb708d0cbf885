"""`seqlens.serve`: answering requests over HTTP until a signal comes."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import Data
from seqlens.inference.answering import Answering
from seqlens.inference.controls import Controls
from seqlens.serving.listening import is_loopback, listen, url_of
from seqlens.serving.opening import open_model

_PACKAGES = ("fastapi", "uvicorn", "jinja2")


@entry_point
def serve(
    model: Answering | str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    beam: int | None = None,
    length_penalty: float | None = None,
    batch_size: int | None = None,
    lexicon: Data | None = None,
    glossary: Data | None = None,
    split_sentences: bool = False,
    no_repeat: int | None = None,
    min_length: int | None = None,
    others: Sequence[str | Path] = (),
    device: str = "auto",
    prefix: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
) -> None:
    """Print the server's address, and answer requests until SIGTERM or Ctrl-C. Then finish those that were accepted.

    Args:
        model: A `Model` or an `ExportedModel`, the folder of either, or a Hugging Face name. It must read text.
        host: The address to listen on. By default only this machine can connect. There is no authentication.
        port: The port to listen on. With 0, any that is free is taken.
        beam: As for `Model.predict`. A request may choose another.
        length_penalty: Likewise.
        batch_size: The most inputs that are decoded together. It changes no output.
        lexicon: As for `Model.predict`. It holds for every request.
        glossary: Likewise.
        split_sentences: As for `Model.predict`. A request may choose otherwise.
        no_repeat: Likewise.
        min_length: Likewise.
        others: More model folders, to make an ensemble.
        device: As for `load`.
        prefix: As for `load`.
        source_language: As for `load`.
        target_language: As for `load`.
    """
    _require_packages()
    from seqlens.serving.app import make_app
    from seqlens.serving.batching import Batcher
    from seqlens.serving.limits import LIMITS
    from seqlens.serving.server import Server
    from seqlens.serving.service import Service

    options = SearchOptions(beam, 1, length_penalty, batch_size, no_repeat=no_repeat, min_length=min_length)
    LIMITS.check_defaults(options)
    # The port comes first, so that nobody waits for a large model only to learn that it is in use.
    with listen(host, port) as listener:
        opened = open_model(model, others, device, prefix, source_language, target_language)
        controls = Controls.of(opened, lexicon=lexicon, glossary=glossary, split_sentences=split_sentences)
        service = Service(opened, options, controls, LIMITS.fitted(opened))
        service.try_out()

        is_local = is_loopback(listener.getsockname()[0])
        if not is_local:
            log.warning(
                f"The server has no authentication. Whoever can reach it at {host} can use the model. "
                f"Put a proxy that authenticates before it, or leave {option('host')} out."
            )
        batcher = Batcher()
        app = make_app(service, batcher, local_name=host if is_local else None)
        Server(app, batcher, LIMITS.body_seconds).run_until_stopped(listener, f"Serving: {url_of(listener)}")
        service.warnings.flush()


def _require_packages() -> None:
    if all(map(find_spec, _PACKAGES)):
        return
    if find_spec("torch") is None:  # only seqlens-runtime is installed, and the extra would bring all of seqlens
        raise SeqlensError(f"Serving a model needs more packages. Run: pip install {' '.join(_PACKAGES)}")
    raise missing_extra("Serving a model", "serve")
