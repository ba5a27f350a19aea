resource "google_storage_bucket" "source" {
  project  = var.project_id
  name     = "${var.project_id}-${var.name}-source"
  location = var.region
  labels   = local.labels

  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  depends_on = [google_project_service.api]
}

resource "google_storage_bucket_object" "source" {
  bucket = google_storage_bucket.source.name
  # The zip is reproducible, so functions are rebuilt exactly when their source changes.
  name   = "${filesha256("${var.package_dir}/source.zip")}.zip"
  source = "${var.package_dir}/source.zip"

  lifecycle {
    create_before_destroy = true
  }
}
