//! The life of a server: settings, keys, the cluster that it runs on, and stopping.

mod api_keys;
mod clusters;
mod config_file;
mod connection_strings;
mod start_and_stop;
