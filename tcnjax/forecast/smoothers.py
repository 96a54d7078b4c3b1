"""The forecaster's encoder: a bank of exponential smoothers that follow a series step by step.

Each smoother is a profile plus an offset. The profile is nothing, the last value, or what the
same phase of a season held before; the offset is a running mean of what the profile missed. The
naive, drift, seasonal naive and Holt-Winters forecasts are all among them.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

OFFSET_RATES = (1.0, 0.3, 0.08, 0.02)
_PROFILE_RATES = (1.0, 0.3)
_ERROR_RATE = 0.03


class Summary(NamedTuple):
    """What the smoothers know after a step.

    Attributes:
        forecasts: Of the next step.
        errors: The running mean of each smoother's error, or of its square.
        value: The last one observed.
        observed: 1 if this step was.
        seen: How many were so far.
    """

    forecasts: Float[Array, "batch *time smoothers"]
    errors: Float[Array, "batch *time smoothers"]
    value: Float[Array, "batch *time 1"]
    observed: Float[Array, "batch *time 1"]
    seen: Float[Array, "batch *time 1"]


class State(NamedTuple):
    """The profiles lie end to end, with a slot for each phase. Rates start at one over a count."""

    profiles: Float[Array, "slots batch"]
    visits: Float[Array, "slots batch"]
    offsets: Float[Array, "batch smoothers"]
    updates: Float[Array, "batch smoothers"]
    summary: Summary
    ceilings: Float[Array, "batch smoothers"]
    step: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Smoothers:
    """Follows series in which NaN is a missing value. It has nothing to learn."""

    seasons: tuple[int, ...] = ()
    squared: bool = False

    @property
    def size(self) -> int:
        return len(self._profiles) * len(OFFSET_RATES)

    def follow(
        self, values: Float[Array, "batch time"], state: State | None = None
    ) -> tuple[Summary, State]:
        """The summary after each step, and the state after the last."""

        def advance(state: State, value: Array) -> tuple[State, Summary]:
            state = self.step(state, value)
            return state, state.summary

        state = self._start(len(values)) if state is None else state
        state, summaries = jax.lax.scan(advance, state, values.T)
        return jax.tree.map(lambda x: x.swapaxes(0, 1), summaries), state

    def step(self, state: State, value: Float[Array, " batch"], damping: float = 0.0) -> State:
        """With `damping`, trends lose that share. They are the offsets from any real profile."""
        periods, profile_rates = np.array(self._profiles).T
        before, observed = state.summary, ~jnp.isnan(value)
        value = jnp.where(observed, value, before.value[:, 0])

        def slots(step: Array) -> Array:
            return (periods.cumsum() - periods).astype(int) + step % periods.astype(int)

        def by_smoother(array: Array) -> Array:
            return jnp.repeat(array.T, len(OFFSET_RATES), axis=1)

        def toward(old: Array, new: Array, rate: np.ndarray | float, count: Array) -> Array:
            return old + jnp.maximum(rate, 1 / jnp.maximum(count, 1)) * (new - old)

        now = slots(state.step)
        profile, visits = state.profiles[now], state.visits[now]
        moves = observed[None] & (profile_rates > 0)[:, None]
        moved = toward(profile, value[None], profile_rates[:, None], visits + 1)
        profiles = state.profiles.at[now].set(jnp.where(moves, moved, profile), unique_indices=True)
        all_visits = state.visits.at[now].set(visits + moves, unique_indices=True)

        value, observed = value[:, None], observed[:, None]
        usable = observed & by_smoother(visits > 0)
        rates, updates = np.tile(OFFSET_RATES, len(periods))[None], state.updates + usable
        offsets = toward(state.offsets, value - by_smoother(profile), rates, updates)
        offsets = jnp.where(usable, offsets, state.offsets)
        if damping:
            offsets *= 1 - damping * np.repeat(profile_rates > 0, len(OFFSET_RATES))[None]

        error = (jnp.square if self.squared else jnp.abs)(value - before.forecasts)
        errors = toward(before.errors, error, _ERROR_RATE, before.seen)
        errors = jnp.where(observed & (before.seen > 0), errors, before.errors)
        errors = jnp.minimum(errors, state.ceilings)

        # A smoother whose profile is still blank repeats the last value.
        ahead = slots(state.step + 1)
        ready = by_smoother(all_visits[ahead] > 0)
        forecasts = jnp.where(ready, by_smoother(profiles[ahead]) + offsets, value)
        summary = Summary(forecasts, errors, value, observed * 1.0, before.seen + observed)
        return State(
            profiles, all_visits, offsets, updates, summary, state.ceilings, state.step + 1
        )

    def at_origin(self, state: State) -> State:
        """From here on the errors may only double, or a path's own noise could feed on itself."""
        errors, seen = state.summary.errors, state.summary.seen
        # There is room too for a first count, and for a series that has hardly had errors yet.
        return state._replace(ceilings=4 * errors + 1 if self.squared else 2 * errors + 1 / seen**2)

    @property
    def _profiles(self) -> list[tuple[int, float]]:
        """The period and the rate of each."""
        return [(1, 0.0), (1, 1.0), *((s, rate) for s in self.seasons for rate in _PROFILE_RATES)]

    def _start(self, rows: int) -> State:
        profiles = jnp.zeros((sum(period for period, _ in self._profiles), rows))
        each, one = jnp.zeros((rows, self.size)), jnp.zeros((rows, 1))
        summary = Summary(each, each, one, one, one)
        return State(
            profiles, profiles.at[0].set(1), each, each, summary, each + jnp.inf, jnp.int32(0)
        )
