"""Do the scores hold on small data? The model that is handed over, found groups, intervals, and unrelated clips."""

from common import arguments
from small_data import coverage, groups, selection

PARTS = {"selection": selection.measure, "groups": groups.measure, "intervals": coverage.measure}

if __name__ == "__main__":
    options = arguments(__doc__, parts=",".join(PARTS), development=0, decoders="", families="", simulations=400)
    for part in options.parts.split(","):
        print(f"\n## {part}", flush=True)
        PARTS[part](options)
