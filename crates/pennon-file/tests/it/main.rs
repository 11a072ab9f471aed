//! Files written and read back through the public interface.

mod damage;
mod encodings;
mod file;
mod reads;
mod round_trip;
mod statistics;
