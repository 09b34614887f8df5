"""Whether blending paid, as a page and as a notebook's summary."""

from blend.report.page import summary_html, write_report

__all__ = ["summary_html", "write_report"]
