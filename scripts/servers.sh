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

sudo=(env)
((EUID == 0)) || sudo=(sudo env)

from_apt() {
    say "installing $* with apt-get; any service that this starts is not used"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# need <apt package> <conda package> <brew formula> <program>...
need() {
    local apt=$1 conda=$2 brew=$3
    shift 3
    have "$@" && return
    if have apt-get "${sudo[0]}"; then
        from_apt "$apt"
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

# first_since <version> <program>...: prints the path of the first one that is at least that new.
first_since() {
    local least=$1 program version
    shift
    for program; do
        version=$("$program" --version 2>/dev/null | grep -oE '[0-9]+(\.[0-9]+)*' | sed -n 1p) || continue
        if printf '%s\n' "$least" "$version" | sort -CV; then
            command -v "$program"
            return
        fi
    done
}

# Sets CACHE_TEST_POSTGRES18. Without it, the tests that need Postgres 18 fail and say so.
provide_postgres18() {
    local found candidates=("$servers/postgres18/bin/postgres" postgres)
    found=$(first_since 18 "${candidates[@]}")
    if [[ -z $found ]] && have micromamba; then
        from_conda "$servers/postgres18" postgresql=18
        found=$(first_since 18 "${candidates[@]}")
    fi
    if [[ -n $found ]]; then
        export CACHE_TEST_POSTGRES18=${found%/*}
    else
        say "some tests will fail for lack of Postgres 18: put it, or micromamba, on PATH"
    fi
}

# Sets CACHE_TEST_PGBOUNCER, on the same terms. Versions before 1.21 cannot serve sqlx.
provide_pgbouncer() {
    local found candidates=("$servers/pgbouncer/pgbouncer" pgbouncer /usr/sbin/pgbouncer)
    found=$(first_since 1.21 "${candidates[@]}")
    if [[ -z $found ]]; then
        if grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
            build_pgbouncer
        elif have apt-get "${sudo[0]}"; then
            from_apt pgbouncer
        elif have brew; then
            brew install pgbouncer
        fi
        found=$(first_since 1.21 "${candidates[@]}")
    fi
    if [[ -n $found ]]; then
        export CACHE_TEST_PGBOUNCER=$found
    else
        say "some tests will fail for lack of PgBouncer 1.21 or later: put it on PATH"
    fi
}

# Debian 12 has PgBouncer 1.18, so this builds Debian 13's source, which apt-get verifies. The
# package lists for that are kept apart from the system's.
build_pgbouncer() (
    from_apt libevent-dev make pkg-config
    say "building PgBouncer in $servers/pgbouncer"
    rm -rf "$servers/pgbouncer"
    mkdir -p "$servers/pgbouncer/lists/partial"
    cd "$servers/pgbouncer" || exit
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" source --download-only pgbouncer
    tar -xf pgbouncer_*.orig.tar.* --strip-components 1
    ./configure --quiet --without-openssl --without-cares CFLAGS=-O0 >/dev/null
    make --silent --jobs 4 pgbouncer >/dev/null
    rm -rf lists
)
