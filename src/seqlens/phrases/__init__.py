"""Phrase-based translation (Koehn, Och and Marcu 2003), from word alignment to a tuned decoder.

The packages follow the steps of training in Moses:

1. `text` tokenises and truecases, and undoes both for the output.
2. `alignment` links the words of each sentence pair.
3. `table` extracts phrase pairs from the links and scores them.
4. `language` estimates the n-gram language models.
5. `search` is the stack decoder.
6. `tuning` chooses the weights of the decoder's features by MERT.

`build.py` runs the first four steps, `system.py` holds their result, and `predictor.py` translates with it.
"""
