use cache_runtime::cacheable;

#[cacheable(cluster = none, ttl = "5m")]
async fn wrong_last_expression() -> u32 {
    "seven"
}

#[cacheable(cluster = none, ttl = "5m")]
async fn wrong_return(early: bool) -> Result<u32, String> {
    if early {
        return 7;
    }
    Ok(7)
}

#[cacheable(cluster = none, ttl = "5m")]
async fn half_typed(name: String) -> usize {
    name.le
}

fn main() {}
