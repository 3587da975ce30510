from ppsvm_party.cli import PARTY_PROGRAM

PARTY_PROGRAM.main()
