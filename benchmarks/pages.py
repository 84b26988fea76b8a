"""Writing a benchmark's table into its page of the docs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from f110_sb3.evaluation.tables import markdown
from f110_sb3.store.files import write_text

DOCS = Path(__file__).parent.parent / "docs"


def publish(page: str, name: str, rows: Sequence[Mapping[str, str]]) -> None:
    """Replace what stands between ``<!-- name -->`` and the next ``<!-- end -->``."""
    path = DOCS / "results" / page
    start = f"<!-- {name} -->"
    end = "<!-- end -->"
    before, after = re.split(f"(?s){start}.*?{end}", path.read_text(encoding="utf-8"))
    write_text(path, f"{before}{start}\n{markdown(rows)}{end}{after}")
