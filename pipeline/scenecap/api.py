"""The Python API: what the commands do, as functions. Bad input raises `InputError`.

for result in Bundle("study/results/model").caption(["dog.jpg"]):
    print(result.caption)
"""

from scenecap.bundle import Bundle, Caption
from scenecap.errors import InputError
from scenecap.evaluation.metrics import score_files as score
from scenecap.scaffold import init

__all__ = ["Bundle", "Caption", "InputError", "init", "score"]
