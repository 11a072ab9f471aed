//! Regroups a table's rows by a key, so that each fragment holds one range of it.

#[allow(dead_code)] // PENDING
mod cluster;

#[allow(unused_imports)] // PENDING
pub(crate) use self::cluster::Cluster;
