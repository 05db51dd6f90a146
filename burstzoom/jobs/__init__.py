"""What the commands do, as plain functions: settings in, a result out."""
