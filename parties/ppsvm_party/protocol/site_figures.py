"""This site's own exact figures, in an exact job that describes the rows."""

from ppsvm_common.data.encoding import Summary
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.job import Training
from ppsvm_party.alignment import Alignment


async def send_site_figures(
    context: PartyContext, study: StudyConfig, task: Training, alignment: Alignment, summary: Summary
) -> None:
    raise NotImplementedError
