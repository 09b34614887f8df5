"""Score a file of pairs of any length: python pipelines/batch_score.py ARTIFACT PAIRS OUTPUT"""

import sys

import blend


def main(artifact: str, pairs: str, output: str) -> None:
    summary = blend.load(artifact, verbose=True).predict_file(pairs, output)
    print(f"Scored {summary['rows']:,} rows, {summary['unknown_share']:.1%} of them with an unknown id.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
