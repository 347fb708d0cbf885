"""The flags that every command with a DATA argument shares."""

from typing import Annotated

from cyclopts import Parameter

from seqlens.data.reading import ReadOptions

Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading data")]
