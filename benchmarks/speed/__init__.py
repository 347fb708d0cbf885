"""Time and memory: beside the peers (`speed`, `score`), on large corpora (`scale`) and on a GPU (`gpu`)."""
