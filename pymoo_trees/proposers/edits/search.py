"""Rounds of the general edits, each in a fresh pool on a few rows. An archive on all the rows keeps what they find."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pymoo_trees.formula.sample import Sample
from pymoo_trees.functions.table import OPS
from pymoo_trees.proposers.edits.parts import Part, bracket, call, column, term
from pymoo_trees.proposers.edits.pool import Loss, Member, Pool, shapes_of
from pymoo_trees.proposers.edits.reduction import reduced, shaped_powers
from pymoo_trees.proposers.edits.table import CALLED_NAMES, Columns
from pymoo_trees.proposers.edits.translation import written
from pymoo_trees.proposers.edits.views import Link, View, links_for, peeled, power_law, view_of
from pymoo_trees.proposers.settings import EDITS, Depth
from pymoo_trees.statistics.pattern import has_pattern
from pymoo_trees.statistics.periodogram import strongest_wave


class LawSearch:
    """`columns` has some rows of the `whole`. The noise may call for any of the `losses`, likeliest first."""

    def __init__(self, whole: Sample, columns: Columns, losses: Sequence[Loss], depth: Depth, island: int) -> None:
        self.whole = whole
        self.columns = columns
        self.losses = losses
        self.depth = depth
        self.loss = losses[0]
        self.y = losses[0].y
        self.rows = np.arange(len(self.y))
        self.plain = View(self.y, np.ones(len(self.y)))
        self.links = links_for(columns.functions)
        self.random = np.random.default_rng(island)
        self.archive = Pool(columns, 2 * island)
        self.archive.reset(self.rows, self.loss, 0.5 * len(self.y))
        self.scout = Pool(columns, 2 * island + 1)
        self._n_views = island
        self._overhead = 0.0
        self._spans_decades = self.y.all() and np.log(abs(self.y)).std() > EDITS.wide_spread
        self._patterns: dict[float, bool] = {}  # by the best formula's loss
        self._approximates: dict[float, bool] = {}  # by its price, since exact ones share a loss

    @property
    def spent(self) -> float:
        return self.archive.spent + self.scout.spent + self._overhead

    @property
    def best(self) -> Member:
        return self.archive.best()[0]

    @property
    def is_solved(self) -> bool:
        """In the small rows too. A few may miss by more, where a law's own terms cancel and lose digits."""
        if not self.archive.is_exact:
            return False
        misses = abs(self.archive.values(self.best) - self.y)
        if np.mean(misses <= 1e-8 * abs(self.y) + 1e-12 * (self.y == 0) * abs(self.y).max()) <= 0.9:
            return False
        best = self.best
        if best.price not in self._approximates:
            self._approximates[best.price] = self.whole.only_approximates(written(best, self.columns))
        return not self._approximates[best.price]

    def run(self, starts: Sequence[Part]) -> None:
        self._adopt(_seeds(self.columns, self.plain, self.loss))
        self._adopt(power_law(self.columns, self.y, loss.slopes()) for loss in self.losses[1:2])
        self._adopt(starts)
        if not self.archive.best():
            return
        self._choose_loss()
        last_gain, turn = 0.0, 0
        while self._goes_on(last_gain):
            before = self.archive.length
            if turn in self.depth.wave_turns and "sin" in self.columns.functions:
                self._add_waves()
            if turn == 1 and self.columns.n_plain == 1 and "exp" in self.columns.functions:
                self._add_peaks()
                self._add_decays()
            self._take_turn(turn)
            turn += 1
            if self.archive.length < before - 1 - self.depth.least_gain * len(self.y):
                last_gain = self.spent
                self._choose_loss()
        self._shorten_best()

    def _goes_on(self, last_gain: float) -> bool:
        """A plain formula that nothing improves is the law, if what it leaves is noise."""
        best, depth = self.best, self.depth
        if best.price < EDITS.dearest_law and self.is_solved:
            return False
        if best.loss > depth.lawful_loss and not self._spans_decades:
            return self.spent < last_gain + depth.first_work and self.spent < depth.work / 4
        patience = last_gain + depth.patience * (1 if best.loss < EDITS.clean_loss else math.sqrt(len(self.y) / 1000))
        is_open = best.price > EDITS.contrived or self.spent < last_gain + patience
        work = max(depth.work, EDITS.promising_work * (best.loss < EDITS.promising_loss))
        return self.spent < work and (is_open or self._leaves_pattern(best))

    def _leaves_pattern(self, best: Member) -> bool:
        if best.loss not in self._patterns:
            points = self.columns.values[: self.columns.n_plain].T
            self._patterns[best.loss] = has_pattern(points, self.y - self.archive.values(best))
        return self._patterns[best.loss]

    def _take_turn(self, turn: int) -> None:
        n_parents = min(self.depth.first_parents + turn // 2, EDITS.most_parents)
        kind = EDITS.schedule[turn % len(EDITS.schedule)]
        if kind == "continue":
            self._continue(n_parents)
        elif kind == "restart":
            self._restart(self.plain, n_parents)
        elif kind == "view":
            self._try_view(self.links[self._n_views % len(self.links)], term(1), [], n_parents)
            self._n_views += 1
        elif kind == "peel":
            self._try_view(*peeled(self._draw_parent(), self.links, self.random), EDITS.peeled_parents)
        else:
            self._reduce(self._draw_parent())

    def _draw_parent(self) -> Part:
        front = self.archive.front(0.7)
        return front[int(len(front) * self.random.random() ** 0.7)].part

    def _reduce(self, parent: Part) -> None:
        if self.columns.n_plain == 1:
            return
        self._overhead += EDITS.round_work
        reduction = reduced(parent, self.y, self.archive.values, self.random)
        if reduction is None:
            return
        view = View(reduction.values, reduction.slopes)
        single, loss = self.columns.only(self.archive.values(reduction.quantity)), self._draw_loss(view)
        self.scout.read(single)
        self._begin_round(loss)
        self._overhead += EDITS.curve_work
        rows, shapes = self.scout.rows, shapes_of(single.functions)
        shaped = shaped_powers(shapes, self.scout.values, view.values[rows], loss.slopes()[rows])
        for seed in [*_seeds(single, view, loss), *shaped]:
            self.scout.adopt(seed)
        self.scout.grow(EDITS.reduced_parents)
        self._end_round(reduction.undone)
        self.scout.read(self.columns)

    def _choose_loss(self) -> None:
        """That under which the best formula's residuals are likeliest."""
        if len(self.losses) == 1 or self.is_solved:
            return
        predictions = self.archive.values(self.best)

        def length(loss: Loss) -> float:
            price = EDITS.other_noise * ((loss is not self.losses[0]) + (loss is not self.loss))
            return loss.misfit(predictions) + price + EDITS.robust_price * len(self.y) * loss.is_robust

        loss = min(self.losses, key=length)
        if loss is not self.loss:
            members = self.archive.front() + self.archive.best(3)
            self.loss = loss
            self.archive.reset(self.rows, loss, 0.5 * len(self.y))
            self._adopt(members)

    def _adopt(self, formulas: Iterable[Part | Member]) -> None:
        for formula in formulas:
            self.archive.adopt(formula)

    def _add_waves(self) -> None:
        """Of any frequency that all the rows can show, on top of the best formula and a smooth trend in the column."""
        observations, best = self.whole.observations, self.best
        formula = best.part
        misses = observations.y - self.whole.predictions(written(best, self.columns))
        for at in self.columns.nearest_zero:
            times = self.whole.predictions(self.columns.leaves[at])
            trend = np.vander((times - times.mean()) / np.ptp(times), 4)[:, :3]
            for _ in range(EDITS.most_waves):
                self._overhead += EDITS.wave_work * (1 + len(times) / 1000)
                wave = strongest_wave(times, misses, observations.weights, trend)
                if wave is None or wave.evidence < EDITS.wave_evidence:
                    break
                angle = term(wave.rate, column(at), is_free=True), term(wave.phase, is_free=True)
                formula = formula.holding(*formula.children, term(wave.amplitude, call("sin", *angle), is_free=True))
                misses = misses - wave.amplitude * np.sin(wave.rate * times + wave.phase)
                self.archive.adopt(formula)

    def _add_peaks(self) -> None:
        """One after another, on a decay. Halfway there, such a sum would lose its place to contrived curves."""
        (at,) = self.columns.nearest_zero
        x, level = self.columns.values[at], float(np.median(self.y)) or 1e-9
        grid = np.meshgrid(np.linspace(x.min(), x.max(), 24), np.ptp(x) * np.array(EDITS.peak_widths))
        centres, widths = np.reshape(grid, (2, -1, 1))
        peaks = np.exp(-(((x - centres) / widths) ** 2))
        peaks -= peaks.mean(axis=1, keepdims=True)
        sizes = np.sum(peaks**2, axis=1) + 1e-9
        formula = bracket(term(level, call("exp", term(-0.1 / np.ptp(x), column(at), is_free=True)), is_free=True))
        for _ in range(EDITS.most_waves + 1):
            self._begin_round(self.losses[0], 2 * EDITS.n_rows)
            self.scout.adopt(formula, prunes=False)
            for fitted in self.scout.best():
                self.archive.adopt(fitted)
                heights = peaks @ (self.y - self.archive.values(fitted)) / sizes
                best = np.argmax(heights**2 * sizes)
                distance = bracket(term(1, column(at)), term(-centres[best, 0], is_free=True), power=2)
                peak = call("exp", term(-(widths[best, 0] ** -2), distance, is_free=True))
                formula = bracket(*fitted.part.children, term(heights[best], peak, is_free=True))

    def _add_decays(self) -> None:
        """Several at once, at rates far apart, since a single one settles between those that overlap."""
        (at,) = self.columns.nearest_zero
        rates = -np.array(EDITS.decay_rates) / np.ptp(self.columns.values[at])
        level = float(np.median(self.y)) or 1e-9
        decays = [term(level, call("exp", term(rate, column(at), is_free=True)), is_free=True) for rate in rates]
        for count in range(2, len(decays) + 1):
            self.archive.adopt(bracket(*decays[:count]), prunes=False)

    def _draw_loss(self, view: View) -> Loss:
        """Approximations mislead each loss in another way, so each round draws its own."""
        draw, sizes = self.random.random(), abs(view.values)
        if view is self.plain and (draw < 0.35 or self._overhead < 2 * EDITS.round_work):
            return self.loss
        if view.link != "exp" and draw > 0.65:
            knee = np.quantile(sizes[sizes > 0], self.random.choice([0.0, *EDITS.knees]))
            return Loss.relative(view.values, self.losses[0].weights, knee)
        noise = self.loss if self.random.random() < 0.5 else self.losses[int(self.random.integers(len(self.losses)))]
        weights = view.slopes * noise.slopes()
        if view.rest or view.link != 1:  # near a pole of the link, a few rows would count for everything
            weights = np.minimum(weights, 2 * np.quantile(weights, 0.9))
        if self.random.random() < EDITS.robust_share:
            return Loss.absolute(view.values, weights, 10 ** self.random.uniform(-2, -0.3))
        return Loss.absolute(view.values, weights)

    def _draw_omitted(self) -> frozenset[str]:
        """With every function at hand, medleys of them crowd out the steps towards a law that has one kind."""
        names = sorted(CALLED_NAMES & self.columns.functions)
        if not names or self.random.random() > EDITS.narrow_share:
            return frozenset()
        cheapness = np.exp([-0.5 * OPS[name].price for name in names])
        kept = OPS[self.random.choice(names, p=cheapness / cheapness.sum())]
        omitted = {name for name in names if name != kept.name and not (kept.period and OPS[name].period)}
        return frozenset(omitted | {"pow"} if self.random.random() < 0.5 else omitted)

    def _begin_round(self, loss: Loss, n_rows: int | None = None, without: frozenset[str] = frozenset()) -> None:
        """Without noise, few rows say as much as many."""
        n_rows = n_rows or (EDITS.clean_rows if self.best.loss < EDITS.clean_loss else EDITS.n_rows)
        rows = self.rows if len(self.y) < 1.5 * n_rows else self.random.choice(len(self.y), n_rows, replace=False)
        self.scout.reset(rows, loss, min(0.5 * len(rows), EDITS.evidence * max(n_rows / EDITS.n_rows, 1)), without)
        self._overhead += EDITS.round_work

    def _end_round(self, undone: Callable[[Part], list[Part]] | None = None) -> None:
        bests = (self.scout.best(1, share * EDITS.evidence) for share in EDITS.evidence_shares)
        for member in {member.loss: member for best in bests for member in best}.values():
            self._adopt(undone(member.part) if undone else [member])

    def _continue(self, n_parents: int) -> None:
        """From the archive's front. A weak term in noise shows only on many rows."""
        is_settling = self.best.price < EDITS.contrived and self.spent > self.depth.first_work
        if is_settling and self.random.random() < 0.3:
            self._begin_round(self.loss, len(self.y))
            n_parents = max(2, n_parents * EDITS.n_rows // max(len(self.y), EDITS.n_rows))
        else:
            self._begin_round(self._draw_loss(self.plain))
        for member in self.archive.front(0.8):
            self.scout.adopt(member, prunes=False)
        self.scout.grow(n_parents)
        self._end_round()

    def _restart(self, view: View, n_parents: int) -> None:
        loss = self._draw_loss(view)
        self._begin_round(loss, without=self._draw_omitted())
        for seed in _seeds(self.columns, view, loss):
            self.scout.adopt(seed)
        self.scout.grow(n_parents)
        self._end_round(None if view is self.plain else view.undone)

    def _try_view(self, link: Link, carrier: Part, rest: Sequence[Part], n_parents: int) -> None:
        view = view_of(self.y, self.columns, self.archive.values, link, carrier, rest)
        if view is not None:
            self._restart(view, n_parents)

    def _shorten_best(self) -> None:
        """It may have a shorter spelling and, if it is very close, a shorter rival."""
        best = self.best
        if best.loss > self.depth.lawful_loss:
            return
        self._begin_round(self.loss, EDITS.n_rows if best.is_exact else 2 * EDITS.n_rows)
        self.scout.adopt(best)
        self.scout.shorten(1)
        if best.loss < EDITS.clean_loss and best.price > EDITS.plain_price:
            self.scout.grow(self.depth.first_parents)
            self.scout.shorten(2 * self.depth.n_best)
        self._adopt(self.scout.best(2))
        if self.best.loss < EDITS.clean_loss and self.best.price > EDITS.plain_price:
            self._reduce(self.best.part)


def _seeds(columns: Columns, view: View, loss: Loss) -> list[Part]:
    """A constant, a power law, and a plane."""
    level = term(np.median(view.values) or abs(view.values).max())
    sizes = 1e-3 * abs(level.value) / abs(columns.values[: columns.n_plain]).max(axis=1)
    plane = [term(size, column(at)) for at, size in enumerate(sizes)]
    return [bracket(level), power_law(columns, view.values, loss.slopes()), bracket(level, *plane)]
