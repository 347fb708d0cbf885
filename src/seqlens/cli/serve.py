"""The `seqlens serve` command, which answers requests over HTTP."""

from seqlens.cli.flags import ControlFlags, EnsembleFlags, SearchFlags


def serve(
    model: str,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    searching: SearchFlags = SearchFlags(),
    controlling: ControlFlags = ControlFlags(),
    loading: EnsembleFlags = EnsembleFlags(),
) -> None:
    """Answer requests over HTTP, and show the model on a live page.

    POST /predict takes {"inputs": [...]}, and /docs describes the rest. The flags of the search and of the output are
    the defaults of each request. SIGTERM or Ctrl-C stops the server once it has answered what it accepted.

    Parameters
    ----------
    model
        A model folder, an exported folder, or a Hugging Face name or folder.
    host
        The address to listen on. By default only this machine can connect. There is no authentication.
    port
        The port to listen on. With 0, any that is free is taken and printed.
    """
    from seqlens.serving.main import serve as serve_model

    serve_model(model, host=host, port=port, **vars(searching), **vars(controlling), **vars(loading))
