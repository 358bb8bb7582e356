"""Turning tables of counts into the scores of families and of all their extensions."""

from jaxbn.kernels._scoring._formula import Cells, FamilySizes, Formula
from jaxbn.kernels._scoring._launcher import Launched, Launcher
from jaxbn.kernels._scoring._log_gamma import LARGEST_ARGUMENT, log, log_gamma
from jaxbn.kernels._scoring._neighbour_groups import Groups
from jaxbn.kernels._scoring._neighbours import NeighbourScorer
from jaxbn.kernels._scoring._priors import PriorProbabilities, PriorSample
