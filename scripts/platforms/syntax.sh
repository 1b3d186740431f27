# What can be checked without a build.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
debian shellcheck
conda_forge actionlint actionlint

actionlint/bin/actionlint "$checkout"/.github/workflows/*.yml
shellcheck -x "$checkout"/scripts/{build,check,install}_*.sh "$checkout"/scripts/platforms/*.sh
echo "actionlint and shellcheck are content"
msvc_syntax "$checkout"
