//! Files written and read back through the public interface.

mod copies;
mod damage;
mod encodings;
mod file;
mod json;
mod reads;
mod round_trip;
mod statistics;
mod storable;
mod v20;
