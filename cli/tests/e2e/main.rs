//! Tests of the real binary, linked as one program.

#![allow(clippy::unwrap_used, clippy::panic)]

mod bad_input;
#[cfg(feature = "etcd")]
mod cluster;
mod command;
mod console;
mod contract;
mod diagnostics;
mod durability;
mod files;
mod grpc;
mod invocations;
mod isolation;
mod limits;
mod operating;
mod output;
mod pipeline;
mod policy;
mod polling;
mod protocols;
mod released_stores;
mod roles;
mod runner_command;
mod runner_faults;
mod runner_library;
mod schemas;
mod server;
mod serving;
mod stalls;
mod tokens;
mod tutorial;
