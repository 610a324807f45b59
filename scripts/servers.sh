# shellcheck shell=bash
# Finds or installs servers. The other scripts source this from the repository's root.
servers=$PWD/target/servers

say() { echo "scripts/${0##*/}: $*" >&2; }
have() { for program; do command -v "$program" >/dev/null || return 1; done; }

# Debian and Homebrew keep Postgres's programs off PATH. The newest comes first.
extend_path() {
    local directory
    while IFS= read -r directory; do
        if [[ -d $directory ]]; then PATH=$PATH:$directory; fi
    done < <(printf '%s\n' /usr/lib/postgresql/*/bin {/opt/homebrew,/usr/local}/opt/postgresql*/bin \
        "$servers"/path/*/bin | sort -rV)
}

from_conda() {
    have micromamba || { say "installing $2 needs micromamba: https://mamba.readthedocs.io"; exit 1; }
    say "installing $2 from conda-forge in $1"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2"
}

# need <apt package> <conda package> <brew formula> <program>...
need() {
    local apt=$1 conda=$2 brew=$3 sudo=(env)
    shift 3
    have "$@" && return
    ((EUID == 0)) || sudo=(sudo env)
    if have apt-get "${sudo[0]}"; then
        say "installing $apt with apt-get; any service that this starts is not used"
        "${sudo[@]}" apt-get update -qq
        "${sudo[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$apt"
    elif have micromamba; then
        from_conda "$servers/path/$conda" "$conda"
    elif have brew; then
        say "installing $brew with Homebrew"
        brew install "$brew"
    fi
    extend_path
    have "$@" || { say "this needs $* on PATH: install $apt and run this again"; exit 1; }
}

need_redis_and_postgres() {
    extend_path
    [[ -n ${CACHE_TEST_REDIS_SERVER:-} ]] || need redis-server redis-server redis redis-server
    need postgresql postgresql postgresql@17 initdb postgres psql
}
