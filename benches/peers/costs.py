"""What the peers' searches give to the tables."""

from dataclasses import dataclass

NUTS_RS, NUMPYRO, HMC, MCLMC = PEERS = ("nuts-rs", "NumPyro NUTS", "BlackJAX HMC", "BlackJAX MCLMC")


@dataclass
class Cost:
    """One peer's way to one precision: its wall time, and its gradients on all cores together."""

    peer: str
    seconds: float
    gradients: float
    label: str
    chains: int


# By estimator and precision.
Costs = dict[tuple[str, float], list[Cost]]
