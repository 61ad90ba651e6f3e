//! The runner in `.cargo/config.toml` knows a test by its path, which Cargo may change.

#[test]
fn a_test_inherits_neither_the_home_folders_key_nor_a_hosted_service() {
    let variable = |name| std::env::var(name).ok();
    let keys = std::env::current_exe().unwrap().with_file_name("keys");
    assert_eq!(variable("TOLLGATE_KEYS").as_deref(), keys.to_str());
    assert_eq!(["GITHUB_API_URL", "AGENT_MODEL_URL"].map(variable), ["none"; 2].map(|it| Some(it.into())));
    assert!(["GITHUB_TOKEN", "AGENT_MODEL_ID", "AGENT_MODEL_KEY"].map(variable).iter().all(Option::is_none));
}
