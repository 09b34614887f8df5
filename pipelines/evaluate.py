"""Measure a saved blend on ratings that it has not seen: python pipelines/evaluate.py ARTIFACT RATINGS"""

import json
import sys

import blend


def main(artifact: str, ratings: str) -> None:
    print(json.dumps(blend.load(artifact).evaluate(ratings), indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
