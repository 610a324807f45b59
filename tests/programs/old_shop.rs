//! The old build of the shop.

mod shop;

const TAX: u64 = 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    shop::run()
}
