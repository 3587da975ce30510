"""The steps of a job. A step's value is the words that users read."""

from enum import StrEnum


class Step(StrEnum):
    # Each of these is one call in party.proto, which says what it does.
    DESCRIBE = "describing its table"
    STAND_ASIDE = "asking the parties left out"
    OPEN_JOB = "agreeing keys"
    ALIGN = "matching rows"
    SUMMARIZE = "pooling statistics"
    LOCAL_GRAM = "adding Gram matrices"
    MASKED_PRODUCT = "multiplying masked cells"
    DISCLOSE_LABELS = "sending labels"
    OPEN_WEIGHTS = "opening the weights"
    NOISY_SUMS = "training on noisy sums"
    PROFILE = "describing the rows"
    EVALUATE = "evaluating the model"
    TRAIN_ON_SHARES = "training on shares"
    PUBLISH = "publishing the model"
    SCORE = "scoring rows"
    LISTEN = "waiting for queries"
    ASK = "taking rows to score"
    RECOVER = "catching up"
    HEALTH = "checking its health"

    __repr__ = str.__repr__  # Users meet a step in callbacks and errors, and see only its words.

    @property
    def method(self) -> str:
        """The call's name in party.proto."""
        return self.name.title().replace("_", "")


# In which a job answers for sums, by its goal.
SUMS_STEPS = {"model": Step.NOISY_SUMS, "description": Step.PROFILE, "evaluation": Step.EVALUATE}
# Work that the coordinator does alone, between two steps.
FACTOR, SELECT, SOLVE = "factoring the kernel", "validating", "solving"

_STORED_AS = {"TrainSealed": Step.TRAIN_ON_SHARES, "Settle": Step.RECOVER, "CloseJob": "closing the job"}
_STORED_AS |= {"Factor": FACTOR, "Select": SELECT, "Solve": SOLVE} | {step.method: step for step in Step}


def in_plain_words(stage: str) -> str:
    """Models and logs of release 0.1.0 name a step by its call."""
    return str(_STORED_AS.get(stage, stage))
