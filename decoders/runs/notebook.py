"""How results show themselves in a notebook."""

import html
from pathlib import Path

HEIGHT_PX = 600


class ShowsReport:
    """A result whose folder has a report. The page keeps its own styles, in a frame that runs no script."""

    path: Path

    def _repr_html_(self) -> str | None:
        if not (report := self.path / "report.html").is_file():
            return None
        page = report.read_text(encoding="utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = f"width: 100%; height: {HEIGHT_PX}px; border: 0"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
