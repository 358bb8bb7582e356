"""What an inference engine is asked, and what it gives."""

import abc
import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxbn._deferred import kernels
from jaxbn.core import Domain, JaxbnError, Network, TooLargeError
from jaxbn.core.internal import Floats, Ints, check_integer, notify, unknown
from jaxbn.inference._evidence import Evidence, Observed

MethodName = Literal["auto", "exact", "weighting"]
METHODS = ("auto", "exact", "weighting")
Names = tuple[str, ...]


class Settings:
    """One call's checked options, and whether any part of its answer was approximate."""

    copies = 4
    """How many draws stand for a row's posterior in an E-step that has to draw."""

    explores = False
    """Whether some draws of each number go far into its tails, where an outlier may need it."""

    leaves_hopeless = False
    """Whether a row that sampling cannot answer gets 0 effective draws, in place of an error."""

    def __init__(
        self,
        method: str = "auto",
        draws: int | None = None,
        seed: int = 0,
        device: str | None = None,
        *,
        first_draws: int = 100_000,
    ) -> None:
        """Without `draws`, sampling starts with `first_draws` and goes on until it is precise."""
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        self.method, self.is_open = method, draws is None
        self.draws = first_draws if draws is None else check_integer("draws", draws, 1)
        self.rng = np.random.default_rng(check_integer("seed", seed))
        # The default device is left as None, since finding it would start JAX.
        self.device = None if device is None else kernels.choose_device(device)
        self.approximate = False

    def with_draws(self, draws: int, *, explores: bool) -> "Settings":
        """A copy that shares the generator."""
        other = copy.copy(self)
        other.draws, other.explores = draws, explores
        return other

    def decline(self, cause: JaxbnError) -> None:
        """Note why an engine leaves some work to the next, which may have to sample."""
        if self.method == "exact":
            raise cause
        if isinstance(cause, TooLargeError) and not self.approximate:
            how = "by likelihood weighting" + f" with {self.draws:,} draws" * (not self.is_open)
            notify(f"{cause}; the answer is approximate, {how}")
            self.approximate = True


class Components(NamedTuple):
    """A mixture of normals or of points, as `JointPosterior` holds it."""

    weights: Floats
    means: Floats
    loadings: Floats

    @staticmethod
    def mixed(shares: Floats, parts: Sequence["Components"]) -> "Components":
        width = max(each.loadings.shape[-1] for each in parts)
        padded = (
            (share * w, means, np.pad(loadings, [(0, 0), (0, 0), (0, width - loadings.shape[-1])]))
            for share, (w, means, loadings) in zip(shares, parts, strict=True)
            if share or not shares.any()
        )
        return Components(*map(np.concatenate, zip(*padded, strict=True)))


def mixed(shares: Floats, joints: Sequence[Any]) -> Any:
    """The mixture of some posteriors of one set, as `Found` holds them."""
    if len(joints) == 1:
        return joints[0]
    if isinstance(joints[0], Components):
        return Components.mixed(shares, joints)
    return np.tensordot(shares, joints, 1)


class Found(NamedTuple):
    """The answer to one question.

    Attributes:
        joints: Each set's posterior: an array of probabilities, or `Components` if it has a number.
        effective_draws: For an estimate, how many independent draws each of those is worth.
    """

    joints: list[Any]
    log_evidence: float
    effective_draws: Sequence[float] = ()

    def by_set(self) -> list["Found"]:
        return [
            Found([joint], self.log_evidence, self.effective_draws[i : i + 1])
            for i, joint in enumerate(self.joints)
        ]


class Marginals(NamedTuple):
    """Some variables' own posteriors in some rows.

    Attributes:
        summaries: [rows, ...] each variable's probabilities, or its mean and variance, in turn.
        logs: [rows] ln p(the row's cells).
        effective_draws: [rows] how many independent draws the roughest posterior is worth.
    """

    summaries: Floats
    logs: Floats
    effective_draws: Floats | float = math.inf


def widths_of(domain: Domain, asked: range) -> Ints:
    """How many columns of `Marginals.summaries` each of these variables takes."""
    names = domain.variables[asked.start : asked.stop]
    return np.array([2 if v in domain.numeric else len(domain.states(v)) for v in names], np.intp)


class Expanded(NamedTuple):
    """[rows, points, variables] completions, [rows, points] their shares, and ln p(the cells)."""

    points: Floats
    shares: Floats
    logs: Floats


class InferenceEngine(abc.ABC):
    """One way to do inference.

    The methods for many rows yield the positions of some rows and their answers, again and again.
    An engine may leave rows out, or yield nothing, and the next engine is then asked.
    """

    @abc.abstractmethod
    def supports(self, network: Network, method: str) -> bool:
        """Whether it is worth asking about this network, when the user named this method."""

    @abc.abstractmethod
    def joints(
        self, network: Network, evidence: Evidence, sets: Sequence[Names], how: Settings
    ) -> Iterator[Found]:
        """The posterior of one set of variables, or of several single ones."""

    @abc.abstractmethod
    def marginals(
        self, network: Network, observed: Observed, asked: range, how: Settings
    ) -> Iterator[tuple[Ints, Marginals]]:
        """The posteriors of a run of variables, which may be empty."""

    @abc.abstractmethod
    def completions(
        self, network: Network, observed: Observed, how: Settings, *, draw: bool
    ) -> Iterator[tuple[Ints, NDArray[Any]]]:
        """A draw from each row's posterior, or its mode. An impossible row has a missing cell."""

    def expanded(
        self, network: Network, observed: Observed, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        """The E-step of EM: weighted points that stand for each row's posterior."""
        for rows, (_, logs, _) in self.marginals(network, observed, range(0), how):
            points = np.full((len(rows) * how.copies, len(network.domain)), np.nan)
            copies = observed.take(rows.repeat(how.copies))
            for these, cells in self.completions(network, copies, how, draw=True):
                points[these] = np.where(cells < 0, np.nan, cells)
            by_row = points.reshape(len(rows), how.copies, -1)
            yield rows, Expanded(by_row, ~np.isnan(by_row).any(axis=-1) / how.copies, logs)
