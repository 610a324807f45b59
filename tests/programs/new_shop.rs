//! The new build of the shop.

mod shop;

const TAX: u64 = 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    shop::run()
}
