"""The names by which the daemon and the preflight reach the ledger's recovery."""

from ppsvm_common.study.config import CONFIG_FILE
from ppsvm_party.config import PartyConfig
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.ledger import Ledger
from ppsvm_party.policy.old_ledger import old_releases as old_releases
from ppsvm_party.policy.recovery import recover_records


def migrate_ledger(ledger: Ledger, log: AuditLog) -> None:
    recover_records(log.party_folder, PartyConfig.read_toml(log.party_folder / CONFIG_FILE))
