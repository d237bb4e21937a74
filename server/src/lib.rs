//! The Usher server: one process and one port, for gRPC and HTTP.
//!
//! A call goes one way. A skin in `transport` authenticates it through `access` and parses it; its handler answers
//! from the published registry, or hands a command to the single writer, which answers once its commit is on disk.

mod access;
mod app;
mod capacity;
#[cfg(feature = "etcd")]
mod cluster;
mod config;
mod console;
mod data_dir;
mod decision_service;
mod diagnostics;
mod error;
mod etcd_settings;
mod handlers;
mod outbound;
mod refusals;
mod restore;
mod secrets;
mod server;
mod shares;
mod signing;
mod transport;
mod turns;
mod writer;

pub use config::{Config, DecisionService, Otlp, Tls};
pub use console::sign_in_link;
pub use data_dir::ADMIN_TOKEN_FILE;
pub use error::StartError;
#[cfg(not(feature = "etcd"))]
use etcd_settings::absent as cluster;
pub use etcd_settings::{Etcd, Replicas};
pub use restore::{restore, restore_to_etcd};
pub use server::Server;
pub use transport::openapi;
pub use usher_scheduler::Limits;
