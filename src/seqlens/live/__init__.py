"""The live page, on which a person types an input and sees what a model makes of it.

- `page.py` has `LivePage`, which a server and `Model.show` use. `document.py` writes its HTML, from `assets/`.
- `view.py` gathers what the page shows of one input, from `outputs.py`, `attention.py`, `tree.py` and `warnings.py`.
- `heads.py` records and knocks out heads. It alone needs torch, and is imported only for a model that has heads.
"""

from seqlens.live.page import LivePage

__all__ = ["LivePage"]
