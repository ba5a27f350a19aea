locals {
  database          = "(default)"
  database_location = coalesce(var.database_location, var.region)
}

resource "google_firestore_database" "default" {
  count = var.create_database ? 1 : 0

  project          = var.project_id
  name             = local.database
  location_id      = local.database_location
  type             = "FIRESTORE_NATIVE"
  concurrency_mode = "PESSIMISTIC"

  # The app's data outlives this module.
  delete_protection_state = "DELETE_PROTECTION_ENABLED"
  deletion_policy         = "ABANDON"

  depends_on = [google_project_service.api]
}
