//! Loopback ports that no other test can take.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use parking_lot::Mutex;
use tokio::net::TcpSocket;

/// A free TCP port, which stays ours while its server is down.
///
/// It lies below the range from which the system picks ports by itself. Tests in
/// any process keep off it because it holds the UDP port of the same number.
pub struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    /// Claims a port on which nothing listens, and which this process has never had. The caches of a
    /// test that has ended may still be reconnecting to its ports.
    pub fn reserve() -> Self {
        static TRIED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
        // Unaffected by a test that seeds the thread's generator.
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let mut random = fastrand::Rng::with_seed(seed);
        (0..1000)
            .map(|_| random.u16(10_000..32_000))
            .filter(|&number| TRIED.lock().insert(number))
            .find_map(|number| Self::claim(number).ok())
            .expect("a free loopback port")
    }

    fn claim(number: u16) -> std::io::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, number).into();
        let _claim = UdpSocket::bind(address)?;
        // Never listening, so a copy in a half-started child cannot block the server.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _claim })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }
}
