"""Takes secrets and holdout text out of a trial."""

import msgspec
from msgspec.structs import replace

from evalkit.model import secrets
from evalkit.model.trial import Exchange, Failure, Fault, Trial


def without_secrets(trial: Trial) -> Trial:
    if not secrets.may_be_in(trial):
        return trial
    return replace(
        trial,
        exchanges=tuple(_hidden(exchange) for exchange in trial.exchanges),
        failures=tuple(_hidden_failure(failure) for failure in trial.failures),
        tolerated=tuple(_hidden_failure(failure) for failure in trial.tolerated),
        fault=trial.fault and _hidden_fault(trial.fault),
    )


def _hidden(exchange: Exchange) -> Exchange:
    observation = {name: secrets.hide_in(value) for name, value in exchange.observation.items()}
    return Exchange(secrets.hide_in(exchange.input), observation, exchange.seconds)


def _hidden_failure(failure: Failure) -> Failure:
    mismatch = failure.mismatch
    if mismatch:
        mismatch = type(mismatch)(*map(secrets.hide, msgspec.structs.astuple(mismatch)))
    assertion, message = secrets.hide(failure.assertion), secrets.hide(failure.message)
    return replace(failure, assertion=assertion, message=message, mismatch=mismatch)


def _hidden_fault(fault: Fault) -> Fault:
    return replace(
        fault,
        message=secrets.hide(fault.message),
        input=secrets.hide_in(fault.input),
        seen=secrets.hide_in(fault.seen),
    )
