"""`seqlens serve`: a model behind HTTP. It needs no torch, unless the model does.

- `main.py` has `serve`, which opens a port (`listening.py`) and the model (`opening.py`), and runs `server.py`.
- `app.py` has the routes. A request passes `guard.py`, and `dispatcher.py` takes it from there.
- `bodies.py` reads it by `schemas.py`, within `limits.py`.
- `service.py` and `inputs.py` make it a task for the model, and `batching.py` runs the tasks of many requests together.
- `refusals.py` words the error answers, `logs.py` keeps the log short, and `docs_page.py` shows the OpenAPI schema.
"""
