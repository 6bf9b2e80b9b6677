"""The results that barewalk must reach."""

from .tally import Tallies, by_platform, is_damaged, total

MIN_EXACT_ON_PLATFORM = 0.9995
MIN_EXACT_IN_SET = 0.99
MAX_DAMAGED_WITH_ERROR = 0.001


def missed_by_whole(sets: Tallies) -> list[str]:
    missed = []
    for (platform, variant), tally in by_platform(sets).items():
        if variant == "bare" and platform != "all" and tally.exact_share < MIN_EXACT_ON_PLATFORM:
            missed.append(f"{platform}/bare: {tally.exact_share:.3%} exact, under {MIN_EXACT_ON_PLATFORM:.2%}")
    for (name, variant), tally in sets.items():
        if tally.exact_share < MIN_EXACT_IN_SET:
            missed.append(f"{name}/{variant}: {tally.exact_share:.3%} exact, under {MIN_EXACT_IN_SET:.0%}")
    if errors := total(sets.values()).unmarked_errors:
        missed.append(f"undamaged: {errors} stacks have an unmarked error")
    return missed


def missed_by_damaged(sets: Tallies) -> list[str]:
    missed, tally = [], total(sets.values())
    if tally.unmarked_errors > MAX_DAMAGED_WITH_ERROR * tally.stacks:
        counts = f"{tally.unmarked_errors} of {tally.stacks}"
        missed.append(f"damaged: {counts} stacks have an unmarked error, over {MAX_DAMAGED_WITH_ERROR:.1%}")
    if tally.lost_inner:
        missed.append(f"damaged: {tally.lost_inner} stacks lose a proved frame inside the damaged one")
    return missed


def missed_against(sets: Tallies, baseline: Tallies) -> list[str]:
    """Marking every frame would avoid every unmarked error, so the share of marked ones must not rise."""
    shared = sets.keys() & baseline.keys()
    now, before = (total(tallies[key] for key in shared).marked_share for tallies in (sets, baseline))
    return [f"undamaged: {now:.4%} of right frames are marked, up from {before:.4%}"] if now > before else []


def missed_bars(sets: Tallies, baseline: Tallies) -> list[str]:
    whole = {key: tally for key, tally in sets.items() if not is_damaged(key[1])}
    damaged = {key: tally for key, tally in sets.items() if is_damaged(key[1])}
    return missed_by_whole(whole) + missed_by_damaged(damaged) + missed_against(whole, baseline)
