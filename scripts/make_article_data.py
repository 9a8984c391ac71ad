"""Write examples/data/articles.csv: generated topics of articles, whose truth is known.

An article has a topic if its standard normal affinity exceeds the topic's limit. An author's
articles share half of each affinity's variance. `keywords` sees the affinity through noise of 1.
`p_<topic>` is the true chance given the affinity plus noise of 0.5, and `neural` cuts it at a half.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

FILE = Path(__file__).parents[1] / "examples" / "data" / "articles.csv"
ARTICLES, AUTHORS = 3_000, 400
SHARES = {
    "politics": 0.4,
    "business": 0.3,
    "sport": 0.25,
    "health": 0.15,
    "science": 0.1,
    "travel": 0.05,
    "law": 0.02,
    "chess": 0.01,
}


def articles() -> pd.DataFrame:
    rng = np.random.RandomState(0)  # its stream is the same in every version of NumPy
    topics, limits = np.array([*SHARES]), norm.isf([*SHARES.values()])
    author = rng.randint(0, AUTHORS, ARTICLES)
    personal, rough, fine = rng.normal(size=(3, ARTICLES, len(topics)))
    affinity = (rng.normal(size=(AUTHORS, len(topics)))[author] + personal) / np.sqrt(2)
    chances = norm.sf(limits, 0.8 * (affinity + 0.5 * fine), np.sqrt(0.2)).round(3)

    def listed(flags: np.ndarray) -> list[str]:
        return ["|".join(topics[row]) for row in flags]

    return pd.DataFrame(
        {
            "author": author + 1,
            "desk": rng.choice(["home", "world", "weekend"], ARTICLES),
            "topics": listed(affinity > limits),
            "keywords": listed(affinity + rough > limits),
            "neural": listed(chances >= 0.5),
            **{f"p_{topic}": column for topic, column in zip(topics, chances.T, strict=True)},
        }
    )


if __name__ == "__main__":
    articles().to_csv(FILE, index=False, lineterminator="\n", float_format="%.3g")
