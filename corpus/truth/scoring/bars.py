"""The results that barewalk must reach."""

from .tally import Tallies, by_platform, is_damaged, total

MIN_EXACT_ON_PLATFORM = 0.9995
MIN_EXACT_IN_SET = 0.99
MIN_EXACT_ON_ARM_PLATFORM = 0.995
MIN_EXACT_IN_ARM_SET = 0.98
MAX_ARM_FRAMES_UNMARKED = 0.0002
MAX_DAMAGED_WITH_ERROR = 0.001


def is_arm(name: str) -> bool:
    return name.startswith("arm")


def missed_by_whole(sets: Tallies) -> list[str]:
    missed = []
    for (platform, variant), tally in by_platform(sets).items():
        bar = MIN_EXACT_ON_ARM_PLATFORM if is_arm(platform) else MIN_EXACT_ON_PLATFORM
        if (variant == "bare" or is_arm(platform)) and platform != "all" and tally.exact_share < bar:
            missed.append(f"{platform}/{variant}: {tally.exact_share:.3%} exact, under {bar:.2%}")
        if is_arm(platform) and tally.unmarked_frames > MAX_ARM_FRAMES_UNMARKED * tally.right_frames:
            missed.append(f"{platform}/{variant}: {tally.unmarked_frames} frames are false and unmarked")
    for (name, variant), tally in sets.items():
        bar = MIN_EXACT_IN_ARM_SET if is_arm(name) else MIN_EXACT_IN_SET
        if tally.exact_share < bar:
            missed.append(f"{name}/{variant}: {tally.exact_share:.3%} exact, under {bar:.0%}")
    if errors := total(tally for (name, _), tally in sets.items() if not is_arm(name)).unmarked_errors:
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
