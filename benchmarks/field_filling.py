"""`fields compare` on simulated eyes with failures, and on the real maps: python benchmarks/field_filling.py DATA"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.exam import Details, Exam
from oct_studio.learn.public_maps import public_eyes
from oct_studio.pipeline.study import Study
from oct_studio.simulate import field_of, follow, make_eye, map_eye
from oct_studio.simulate.maps import draw_failures
from oct_studio_plugins.field.train.compare import compare_filling


def simulated_exam(seed):
    """A baseline map, two in three with failures, and six yearly fields. Half of the eyes progress."""
    eye, rng = make_eye(seed, "glaucoma"), np.random.default_rng(seed)
    visits = follow(eye, ("ageing", "local", "ageing", "diffuse")[seed % 4], 6, 5)
    fields = [replace(field_of(visit.eye, seed=i), date=f"{2010 + i}-01-01") for i, visit in enumerate(visits)]
    picture = map_eye(eye, failures=draw_failures(rng, 0.67), shape=(100, 100)).measured
    return Exam([], Details(eye.side, str(seed), eye.age, "2010-01-01", simulated=True), maps=[picture], fields=fields)


if __name__ == "__main__":
    for exams in ([simulated_exam(seed) for seed in range(300)], [eye.exam for eye in public_eyes(Path(sys.argv[1]))]):
        rows, notes = compare_filling(Study.of_exams(exams), steps=200, device="cpu")
        print(*notes, sep="\n")
        for row in rows:
            if row["outcome"] != "td":
                print(*row.values(), sep="\t")
