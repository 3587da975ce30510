"""A model dressed as one of the default mode, with figures that a test can choose."""

import dataclasses

from ppsvm_common.study.model_file import Privacy

PRIVACY = Privacy(epsilon=3.5, delta=1e-6, rho=0.25, accuracy=0.8412, baseline=0.538, accuracy_noise=0.012)


def as_private(model, **encoding):
    header = model.header
    encoding = header.summary.encoding.model_copy(update={"clip": 3.0} | encoding)
    changes = {
        "privacy": PRIVACY,
        "summary": header.summary.model_copy(update={"encoding": encoding}),
        "origin": header.origin and header.origin.model_copy(update={"disclose": "model"}),
    }
    return dataclasses.replace(model, header=header.model_copy(update=changes))
