"""The sentences with which a run's page opens."""

from collections.abc import Sequence

from startwin.playing.evaluation import Result
from startwin.text.limits import listed
from startwin.text.tables import METRICS


def findings(compared: Sequence[Result]) -> list[str]:
    """Who did best and by how much, and who kept the limits. `compared` starts with the run's own result."""
    own, by_delivery = compared[0], compared[0].config.reward.delivery > 0 and not compared[0].config.code.reward
    metric = "secure_delivery" if by_delivery else "reward"
    best, second, *_ = sorted(compared, key=lambda result: result[metric].mean or 0, reverse=True)

    def score(result: Result) -> str:
        mean = result[metric].mean or 0
        return f"{mean:.1%}" if by_delivery else f"{mean:.2f}"

    def lead(over: Result) -> str:
        found = best.less(over, metric)
        mean, half = found.mean or 0, found.ci95 or 0
        size = f"{100 * mean:.1f} ± {100 * half:.1f} percentage points" if by_delivery else f"{mean:.2f} ± {half:.2f}"
        return size + f", which {own.episodes} episodes cannot tell from none" * (mean <= half)

    feat = (
        f"delivered {score(best)} of the packets in secret and on time"
        if by_delivery
        else f"earned a reward of {score(best)}"
    )
    first_name, second_name = (each.label + ", the policy of this run," * (each is own) for each in (best, second))
    sentences = [
        f"{first_name} did best on the test episodes: it {feat}.",
        f"Next came {second_name} with {score(second)}, behind by {lead(second)}.",
    ]
    if own is not best and own is not second:
        sentences.append(f"The policy of this run, {own.label}, had {score(own)}, behind by {lead(own)}.")
    return sentences + [_about_limits(result) for result in ([best] if best is own else [best, own])]


def _about_limits(result: Result) -> str:
    words = {
        "kept": "kept its {limits} on {}",
        "broken": "broke its {limits} on {}",
        "too close to call": "is too close to call on {}",
    }
    if all(verdict.state == "kept" for verdict in result.verdicts):
        return f"{result.label} kept all its limits."
    parts = [
        text.format(listed(names), limits="limit" + "s" * (len(names) > 1))
        for state, text in words.items()
        if (names := [_in_a_sentence(verdict.metric) for verdict in result.verdicts if verdict.state == state])
    ]
    return f"{result.label} {', and '.join(parts)}."


def _in_a_sentence(metric: str) -> str:
    return {"sop": "secrecy outage (SOP)", "leaked_share": "leaks"}.get(metric, METRICS[metric].title.lower())
