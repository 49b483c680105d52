"""An audit's plots. They hold no name of a session, file, section or tool, so they are safe to publish."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.audit.breaks import Break
from harness.audit.cuts import Cut
from harness.audit.findings import Audit
from harness.report.document import Image
from harness.report.labels import counted
from harness.report.model import TEMPLATE_MARKS
from harness.report.plots import style, timeline
from harness.report.plots.rest import Rest, one_window
from harness.report.plots.waterfall import Fall, draw_falls
from harness.units import format_seconds


def write_audit_plots(found: Audit, out_dir: Path) -> list[Image]:
    """Writes plots/audit-KIND.png and .svg under `out_dir`. The images' paths are relative to it."""
    subject = f"Counted with the tokenizer of {style.short(found.model.name, 200)}; the same on any machine."
    inferred = found.preamble.inferred or any(session.preamble_inferred for session in found.sessions)
    marks = [
        *["Inferred preamble, not the recorded one, so sizes are estimates."] * inferred,
        *filter(None, [TEMPLATE_MARKS.get(found.model.template)]),
    ]
    images = []
    with style.applied():
        for kind, draw in {"window": _window, "cuts": _cuts, "timeline": _timeline}.items():
            if plot := draw(found):
                plot = replace(plot, subject=subject, marks=marks)
                images.append(style.write(plot, out_dir, f"audit-{kind}"))
    return images


def _window(found: Audit) -> style.Plot | None:
    if found.window.free_tokens is None or not found.preamble.total_tokens:
        return None
    rest = Rest(found.preamble.categories, found.window.reserve_tokens, found.window.window_tokens)
    which = "one session" if len(found.sessions) == 1 else f"the newest of {len(found.sessions):,} sessions"
    return one_window(rest, [f"What is sent before the user's first word, in {which}."])


def _cuts(found: Audit) -> style.Plot | None:
    cuts, window = found.cuts, found.window
    preamble_known = window.free_tokens is not None
    at_rest = Fall(
        f"Window taken at rest: {'preamble and ' * preamble_known}reserve (tokens)",
        style.BLUE,
        window.reserve_tokens + found.preamble.total_tokens * preamble_known,
        [0 if _of_history(cut) else cut.window_tokens for cut in cuts],
        [
            f"fullest prompt {-cut.window_tokens:+,}" * (_of_history(cut) and cut.window_tokens > 0)
            for cut in cuts
        ],
    )
    prefill = Fall(
        "Prefill over all requests (tokens)",
        style.ORANGE,
        found.cache.prefilled_tokens,
        [cut.prefilled_tokens for cut in cuts],
        [f"{format_seconds(cut.seconds)}, derived" if cut.seconds else "" for cut in cuts],
    )
    falls = [f for f in (at_rest, prefill) if f.before_tokens and any((*f.saved_tokens, *f.remarks))]
    if not falls:
        return None
    requests = sum(len(session.prompt_tokens) for session in found.sessions)
    caption = [
        f"{counted(requests, 'request')} of {counted(len(found.sessions), 'session')}, in a window of "
        f"{window.window_tokens:,} tokens.",
        "Where cuts overlap, a token counts for only one of them, so the steps add up.",
        "The two savings differ: a cached preamble always fills the window but is prefilled once, and a "
        "reserve never is."
        if len(falls) > 1
        else "",
    ]
    return style.Plot(draw_falls([cut.name for cut in cuts], falls), "What each cut saves", {}, caption)


def _of_history(cut: Cut) -> bool:
    """Its window tokens come off the fullest prompt, and there is no history at rest."""
    return "result_cap_tokens" in cut.variant


def _timeline(found: Audit) -> style.Plot | None:
    by_session: dict[str, list[Break]] = defaultdict(list)
    for each in found.cache.breaks:
        by_session[each.session].append(each)
    session = max(
        found.sessions,
        key=lambda one: (sum(each.reread_tokens for each in by_session[one.name]), len(one.prompt_tokens)),
    )
    if len(session.prompt_tokens) < 2:
        return None
    breaks = by_session[session.name]
    turns = pd.DataFrame({"prompt_tokens": session.prompt_tokens, "reused_tokens": session.shared_tokens})
    reread = {each.request: each.reread_tokens for each in breaks}
    turns["reread_tokens"] = [reread.get(request, 0) for request in turns.index]
    turns["broke"] = turns["reread_tokens"] > 0

    figure = style.new_figure(3.9)
    chart = figure.add_subplot(xlabel="Request")
    window = found.window
    limits: dict[str, float] = {
        "window": window.window_tokens,
        "window less the reserve": window.window_tokens - window.reserve_tokens,
    }
    compactions = [each.request for each in breaks if each.cause == "compaction"]
    legend = timeline.draw_tokens(chart, turns, compactions, limits)
    which = "one session"
    if len(found.sessions) > 1:
        which = f"one session of {len(found.sessions):,}, the "
        which += "one that reads the most tokens again" if breaks else "longest"
    causes = Counter(each.cause.replace("_", " ") for each in breaks)
    listed = ", ".join(f"{cause} ({count:,})" for cause, count in causes.most_common())
    caption = [
        f"{counted(len(turns), 'request')} of {which}.",
        f"Cache breaks by cause: {listed}." if breaks else "The cache never breaks.",
        "Reuse is derived: all that a prompt shares with the request before it. An engine may keep less.",
    ]
    return style.Plot(figure, timeline.TITLE, legend, caption)
