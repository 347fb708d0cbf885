"""`seqlens.explain`: from a model and examples to a report.

`main` checks the arguments, and `explanation` runs the steps in order: `sample` chooses and decodes the examples,
`measure` analyses the heads, and `maps` packs the examples' attention. `dynamics`, `advice` and `views` add the
sections that need the inside of seqlens's own networks.
"""
