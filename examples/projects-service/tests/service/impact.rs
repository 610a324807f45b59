//! The README's table of evictions, held against the impact map and against real writes.

use std::collections::BTreeSet;

use cache_postgres::transaction;
use cache_runtime::audit;
use cache_runtime::testing::TestCache;
use cache_tests::Postgres;
use projects_service::domain::{
    Name, Paging, labels, models, predictions, projects, views, workspace,
};
use projects_service::{Result, set_up};
use sqlx::{PgConnection, PgPool};

type Reads = BTreeSet<String>;

/// The cells of a mutation's row in a Markdown table, each as the names that it quotes.
fn row(table: &str, mutation: &str) -> Vec<Reads> {
    let table = table.replace("projects_service::domain::", "");
    let start = format!("| `{mutation}` |");
    let row = table.lines().find_map(|line| line.strip_prefix(&start));
    let row = row.unwrap_or_else(|| panic!("no row for {mutation} in:\n{table}"));
    let names = |cell: &str| cell.split('`').skip(1).step_by(2).map(Into::into).collect();
    row.split('|').map(names).collect()
}

/// The reads that a mutation always evicts, and those together with the ones that it may.
fn promised(mutation: &str) -> (Reads, Reads) {
    let cells = row(include_str!("../../README.md"), mutation);
    (cells[0].clone(), &cells[0] | &cells[1])
}

#[test]
fn the_readme_lists_exactly_what_the_impact_map_does() {
    let audit = audit();
    audit.assert_all_evicted();
    assert_eq!(audit.unknown(), [""; 0]);

    let map = audit.markdown();
    let mutations = map.lines().filter_map(|line| line.split('`').nth(1));
    let mutations = Vec::from_iter(mutations.filter_map(|path| path.split_once("domain::")));
    assert_eq!(mutations.len(), 8, "{map}");
    for (_, mutation) in mutations {
        assert_eq!(row(&map, mutation)[1], promised(mutation).1, "{mutation}");
    }
}

/// Makes one call of each read in project 1 or 2, and returns those that ran their body.
async fn loads(cache: &TestCache, db: &PgPool, project: i64, prediction: i64) -> Reads {
    // In the sample data, a project's first model and first label set have the same id.
    let (first, paging) = (project * 2 - 1, Paging::default());
    let mut loaded = Reads::new();
    macro_rules! read {
        ($($module:ident::$name:ident($($argument:expr),*);)*) => {$(
            let misses = cache.stats().misses;
            let _ = $module::$name(db, $($argument),*).await;
            if cache.stats().misses > misses {
                loaded.insert(concat!(stringify!($module), "::", stringify!($name)).into());
            }
        )*};
    }
    read! {
        workspace::tree();
        projects::list(1, &Default::default(), paging);
        projects::detail(project);
        views::count(project);
        labels::detail(project, first);
        labels::statistics(project);
        labels::snapshot_candidates(project);
        models::detail(project, first);
        models::list(project, &Default::default(), paging);
        models::inputs(project, first);
        models::progress(project);
        predictions::detail(project, prediction);
        predictions::list(project, first, &Default::default(), paging);
        predictions::evaluation(project, first);
    }
    loaded
}

async fn evicted_by<T>(
    db: &PgPool,
    (project, prediction): (i64, i64),
    write: impl AsyncFnOnce(&mut PgConnection) -> Result<T>,
) -> Reads {
    let cache = TestCache::new();
    let steps = async {
        assert_eq!(loads(&cache, db, project, prediction).await.len(), 14);
        transaction(db, async |tx| write(tx).await).await.unwrap();
        loads(&cache, db, project, prediction).await
    };
    cache.scope(Box::pin(steps)).await
}

#[tokio::test]
#[ignore = "needs Postgres: run scripts/test"]
async fn a_write_evicts_the_last_column_only_when_it_is_affected() {
    let url = Postgres::shared().database().url();
    set_up(&url).await.unwrap();
    let db = &PgPool::connect(&url).await.unwrap();
    let name = || Name::try_from("New".to_owned()).unwrap();

    // Project 1 is pinned, and project 2 is not.
    let rename = |id| {
        evicted_by(db, (id, 1), async move |tx| {
            projects::rename(tx, id, name()).await
        })
    };
    assert_eq!(
        (rename(2).await, rename(1).await),
        promised("projects::rename")
    );

    let edit = |approved| {
        let edit = labels::Edit {
            name: name(),
            approved,
        };
        evicted_by(db, (1, 1), async |tx| {
            labels::edit_item(tx, 1, 1, edit).await
        })
    };
    let (withdrawn, still_a_draft) = (edit(false).await, edit(false).await);
    assert_eq!((still_a_draft, withdrawn), promised("labels::edit_item"));

    let set = |to| {
        evicted_by(db, (1, 1), async move |tx| {
            models::set_status(tx, 1, 1, to).await
        })
    };
    let (training, ready) = (
        set(models::Status::Training).await,
        set(models::Status::Ready).await,
    );
    assert_eq!((training, ready), promised("models::set_status"));

    // Prediction 1 is reviewed, and prediction 2 is not.
    let delete = |id| {
        evicted_by(db, (1, id), async move |tx| {
            predictions::delete(tx, 1, id).await
        })
    };
    assert_eq!(
        (delete(2).await, delete(1).await),
        promised("predictions::delete")
    );

    let trash = |id, ids| {
        evicted_by(db, (id, 1), async |tx| {
            projects::set_trashed(tx, 1, ids, true).await
        })
    };
    let (unpinned, pinned) = (trash(2, vec![2]).await, trash(1, vec![1, 3]).await);
    assert_eq!((unpinned, pinned), promised("projects::set_trashed"));
}
