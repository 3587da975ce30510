"""What an analyst must not miss. A note needs an effect that is large, and that neither noise nor chance explains."""

import math
from collections.abc import Callable, Iterator, Mapping

from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.description import wording
from ppsvm_coordinator.description.records import CellFigures, ColumnProfile, Noisy, Profile

_CLEAR = 3  # Deviations of the noise.
_EMPTY, _HALF_EMPTY = 0.8, 0.5
_FAR = 1.5  # Of a usual site's deviation.
_RARE = 0.15  # Of two classes.
_MUCH_NOISE = 0.15  # In a share. With more, even an empty column is not clearly so.
_MOST_NAMES = 8


def notes_on(profile: Profile) -> list[str]:
    notes = list(_of_classes(profile, profile.label)) if profile.label and profile.label.shares else []
    for name, column in (profile.columns if profile.summary.classes else profile.with_label).items():
        notes += [f"{quoted(name)} {note}" for note in _by_site(column, profile.sites)]
    pooled: dict[str, Callable[[ColumnProfile], bool]] = {
        "Mostly empty": lambda column: _is_empty(column) and all(map(_may_be_empty, column.sites.values())),
        "The same in nearly every row": _is_constant,
        "Many rows have levels too rare to be named, which a model cannot use. Free text, or codes to group": _is_free,
        "Many cells lie outside the window, so the mean and deviation understate them": _overflows,
    }
    for text, holds in pooled.items():
        if names := [quoted(name) for name, column in profile.columns.items() if holds(column)]:
            notes.append(f"{text}: {listed(names, 20)}.")
    return [*notes, *_of_noise(profile)]


def _of_noise(profile: Profile) -> Iterator[str]:
    column = next(iter(profile.columns.values()))
    drowned = [site for site, cells in column.sites.items() if cells.missing and cells.missing.noise > _MUCH_NOISE]
    remedy = "so a fault there may draw no note. --again with a larger --dp-epsilon buys better ones."
    if column.missing and column.missing.noise > _MUCH_NOISE:
        yield f"All the figures are mostly noise, {remedy}"
    elif drowned:
        yield f"The figures of {listed(drowned, _MOST_NAMES)} are mostly noise, {remedy}"


def _least(figure: Noisy | None) -> float:
    return figure.value - _CLEAR * figure.noise if figure else -math.inf


def _most(figure: Noisy | None) -> float:
    return figure.value + _CLEAR * figure.noise if figure else math.inf


def _is_empty(cells: CellFigures) -> bool:
    return bool(cells.missing and cells.missing.value >= _EMPTY and _least(cells.missing) >= _HALF_EMPTY)


def _may_be_empty(cells: CellFigures) -> bool:
    return _most(cells.missing) >= _EMPTY


def _is_constant(column: ColumnProfile) -> bool:
    if column.kind == "binary":
        return _most(column.mean) < 0.02 or _least(column.mean) > 0.98
    return _most(column.deviation) == 0 or any(_least(each) > 0.98 for each in column.shares.values())


def _is_free(column: ColumnProfile) -> bool:
    return _least(column.other) > (0.25 if column.missing else math.inf)


def _overflows(column: ColumnProfile) -> bool:
    return bool(column.window and column.window.exceeded)


def _at(figures: Mapping[str, str]) -> str:
    return listed([f"{site} ({figure})" for site, figure in figures.items()], _MOST_NAMES)


def _with_chance(share: Noisy, rows: Noisy) -> Noisy:
    """Add what the choice of a site's rows can do to a share."""
    chance = max(share.value * (1 - share.value), 1 / max(rows.value, 1)) / max(rows.value, 1)
    return Noisy(value=share.value, noise=math.sqrt(share.noise**2 + chance))


def _of_classes(profile: Profile, label: ColumnProfile) -> Iterator[str]:
    rare = {quoted(name): each for name, each in label.shares.items() if _most(each) < _RARE * 2 / len(label.shares)}
    if rare:
        shares = _at({name: wording.share(each) for name, each in rare.items()})
        yield f"Rare outcome: {shares}. Accuracy will mislead; judge by AUC, and consider --class-weight balanced."
    if _least(label.other) > 0.02:
        yield f"{wording.share(label.other)} of the rows have a class that is too rare to be named."
    # More sites and classes give chance more tries.
    names = list(label.shares)[len(label.shares) == 2 :]
    clear = math.sqrt(2 * math.log(1e3 * max(1, len(label.sites) * len(names))))
    for name in names:
        pooled, unlike = label.shares[name], {}
        for site, cells in label.sites.items():
            own = cells.shares[name]
            noise = _with_chance(Noisy(value=pooled.value, noise=own.noise), profile.sites[site]).noise
            gap = abs(own.value - pooled.value)
            if gap > max(clear * math.hypot(noise, pooled.noise), min(0.15, pooled.value / 2, (1 - pooled.value) / 2)):
                unlike[site] = wording.share(own)
        if unlike:
            yield f"The class {quoted(name)} has {wording.share(pooled)} of all rows, but not at {_at(unlike)}."


def _by_site(column: ColumnProfile, rows: Mapping[str, Noisy]) -> Iterator[str]:
    empty = {site: wording.share(cells.missing) for site, cells in column.sites.items() if _is_empty(cells)}
    if empty and not (_is_empty(column) and all(map(_may_be_empty, column.sites.values()))):
        yield f"is mostly missing at {_at(empty)}."
    sites = {site: cells for site, cells in column.sites.items() if site not in empty}
    if column.kind != "category":
        yield from _of_numbers(column, sites, rows)
    elif len(sites) > 1:
        yield from _of_levels(column, sites, rows)


def _of_numbers(column: ColumnProfile, sites: Mapping[str, CellFigures], rows: Mapping[str, Noisy]) -> Iterator[str]:
    known = {site: (each.mean, each.deviation) for site, each in sites.items() if each.mean and each.deviation}
    if len(known) < 2:
        return
    # The usual site is that of the middle row, when sites are ordered by their means.
    total = sum(rows[site].value for site in known)
    left, usual = total / 2, ""
    for usual in sorted(known, key=lambda site: known[site][0].value):
        if (left := left - rows[usual].value) < 0:
            break
    mean, deviation = known[usual]
    # One site's deviation can be mostly noise. The sites' average has less, and so may the pooled one.
    average = sum(rows[site].value * (each.value + each.noise) for site, (_, each) in known.items()) / total
    ordinary = min(average, *(each.value + each.noise for each in (deviation, column.deviation or deviation)))
    whole = {site: spread for site, (_, spread) in known.items()}
    # Measured in a narrow window, which leaves out far cells but has much less noise.
    cores, far = {site: sites[site].core_deviation or spread for site, spread in whole.items()}, {}
    for site, (own, spread) in known.items():
        chance = max(_least(spread), ordinary) * math.sqrt(1 / rows[site].value + 1 / rows[usual].value)
        gap = abs(own.value - mean.value) - _CLEAR * math.hypot(own.noise, mean.noise, chance)
        scaled = column.kind == "number" and any(
            _is_scaled((own, spreads[site]), (mean, spreads[usual]), chance) for spreads in (whole, cores)
        )
        if scaled or gap > _FAR * ordinary:
            far[site] = wording.centre(column, sites[site])
    cores = {site: core for site, core in cores.items() if site not in far}
    widest = max(cores, key=lambda site: _least(cores[site]))
    flat = {
        site: wording.centre(column, sites[site])
        for site, core in cores.items()
        if core.value + 2 * core.noise < _least(cores[widest]) / (2 if core.value <= 2 * core.noise else 4)
    }
    if far:
        cause = "another period" if column.kind == "date" else "another unit or coding, or a code for a missing cell"
        usually = wording.centre(column, sites[usual])
        yield f"has a mean of {usually} at {usual}, but not at {_at(far)}. Is that {cause}?"
    if flat:
        yield f"hardly varies at {_at(flat)}, though it does at {widest}."


def _is_scaled(one: tuple[Noisy, Noisy], other: tuple[Noisy, Noisy], chance: float) -> bool:
    """In a skewed column, another unit moves the mean by less than a deviation. But it scales both."""
    (small, narrow), (large, wide) = sorted([one, other], key=lambda each: abs(each[0].value))
    margin = _CLEAR * math.hypot(2 * small.noise, large.noise, 2 * chance)
    return 2 * abs(small.value) + margin < abs(large.value) and 0 < 2 * narrow.value + narrow.noise < wide.value


def _of_levels(column: ColumnProfile, sites: Mapping[str, CellFigures], rows: Mapping[str, Noisy]) -> Iterator[str]:
    recoded, flat, total = {}, {}, sum(rows[site].value for site in column.sites)
    pooled = _levels(column)
    for site, cells in sites.items():
        part = min(rows[site].value / total, 1 - 1e-9)
        own = {name: each for name, each in _levels(cells).items() if _least(each) > 0}
        # The shares among all other sites' rows.
        rest = {name: (pooled[name].value - part * each.value) / (1 - part) for name, each in own.items()}
        foreign = [name for name in own if rest[name] < own[name].value / 8]
        noise = math.hypot(*(math.hypot(own[name].noise, pooled[name].noise / (1 - part)) for name in foreign))
        gap = _with_chance(Noisy(value=sum(own[name].value - rest[name] for name in foreign), noise=noise), rows[site])
        filled_elsewhere = any(other != site and _most(each.missing) < _HALF_EMPTY for other, each in sites.items())
        if gap.value > 0.6 and _least(gap) > 0.4 and filled_elsewhere:
            recoded[site] = listed(foreign, 3)
        for name in own.keys() - set(foreign) if filled_elsewhere else ():
            if _least(own[name]) > 0.9 and own[name].value > 0.98 and rest[name] < 0.7 and rows[site].value >= 30:
                flat[site] = name
    if recoded:
        yield f"has levels at {_at(recoded)} that are rare elsewhere. Is that another coding?"
    if flat:
        yield f"hardly varies at {_at(flat)}, though it does elsewhere."


def _levels(cells: CellFigures) -> dict[str, Noisy]:
    return {quoted(name): each for name, each in cells.shares.items()} | (
        {"unnamed": cells.other} if cells.other else {}
    )
